// Sums the multiples of x up to n, and negates the sum if it is over 10.
!vector = tensor<2xf32>
#ones = dense<1.0> : tensor<2xf32>
module attributes {tf.versions = {producer = 1000 : i32}} {
  func.func @main(%x: !vector, %n: tensor<i32>) -> (!vector, tensor<i32>)
      attributes {tf.entry_function = {inputs = "x,n", outputs = "y,steps"}} {
    %zero = arith.constant dense<0> : tensor<i32>
    %ones = "tf.Const"() <{value = #ones}> {device = "/cpu:0"} : () -> !vector loc(#ones_place)
    %loop:2 = "tf.WhileRegion"(%zero, %ones) ({
    ^bb0(%i: tensor<i32>, %sum: !vector):
      %going = "tf.Less"(%i, %n) : (tensor<i32>, tensor<i32>) -> tensor<i1>
      "tf.Yield"(%going) : (tensor<i1>) -> ()
    }, {
    ^bb0(%i: tensor<i32>, %sum: !vector):
      %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
      %next = "tf.AddV2"(%i, %one) {T = "tfdtype$DT_INT32"} : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %more = "tf.AddN"(%sum, %x) : (!vector, !vector) -> !vector loc("more"("a.py":1:2))
      "tf.Yield"(%next, %more) : (tensor<i32>, !vector) -> ()
    }) {is_stateless = true, shape_invariant} : (tensor<i32>, !vector) -> (tensor<i32>, !vector)
    %large = func.call @is_large(%loop#1) : (!vector) -> tensor<i1>
    %y = "tf.IfRegion"(%large) ({
      %0 = "tf.Neg"(%loop#1) : (!vector) -> !vector
      "tf.Yield"(%0) : (!vector) -> ()
    }, {
      "tf.Yield"(%loop#1) : (!vector) -> ()
    }) {is_stateless = true} : (tensor<i1>) -> !vector
    return %y, %loop#0 : !vector, tensor<i32>
  }
  func.func @is_large(%v: !vector loc("v")) -> tensor<i1> {
    %axes = "tf.Const"() {value = dense<"0x00000000"> : tensor<1xi32>} : () -> tensor<1xi32>
    %ten = "tf.Const"() {value = dense<0x41200000> : tensor<f32>} : () -> tensor<f32>
    %sum = "tf.Sum"(%v, %axes) {keep_dims = false} : (!vector, tensor<1xi32>) -> tensor<f32>
    %0 = "tf.Greater"(%sum, %ten) : (tensor<f32>, tensor<f32>) -> tensor<i1> loc(callsite("large" at "b"))
    func.return %0 : tensor<i1>
  }
}
#kind = loc("Const:")
#name = loc("ones@main")
#ones_place = loc(fused[#kind, #name])
