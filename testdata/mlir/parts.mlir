// Two modules. The second declares a wrong type.
"builtin.module"() ({
  "func.func"() <{function_type = (tensor<f32>) -> tensor<f32>, sym_name = "store"}> ({
  ^bb0(%x: tensor<f32>):
    %v = "tf.VarHandleOp"() {shared_name = "v"} : () -> tensor<!tf_type.resource<tensor<f32>>>
    "tf.AssignVariableOp"(%v, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
    "tf.AssignAddVariableOp"(%v, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
    %0 = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
    %words = "tf.Const"() {value = dense<["a", "\22b"]> : tensor<2x!tf_type.string>, _shape = #tf_type.shape<?x2>} : () -> tensor<2x!tf_type.string>
    %z = "tf.Const"() {value = dense<[(1.0, -2.0)]> : tensor<1xcomplex<f32>>, _f = #tf_type.func<@store, {T = f32}>} : () -> tensor<1xcomplex<f32>>
    %s = "tf.Const"() {value = sparse<[[0, 1]], [7]> : tensor<2x2xi8>, _sizes = array<i32: 1, 2>} : () -> tensor<2x2xi8>
    "func.return"(%0) : (tensor<f32>) -> ()
  }) : () -> ()
}) : () -> ()

// -----

func.func @pool(%x: tensor<1x4x4x3xf32>) -> tensor<1x4x4x3xf32> {
  %0 = "tf.AvgPool"(%x) {ksize = [1, 2, 2, 1], padding = "VALID", strides = [1, 2, 2, 1]} : (tensor<1x4x4x3xf32>) -> tensor<1x4x4x3xf32>
  return %0 : tensor<1x4x4x3xf32>
}
