// Doubles x until it is 100 or more.
func.func @main(%x: tensor<i32>) -> tensor<*xi32>
    attributes {tf.entry_function = {control_outputs = "", inputs = "x:0", outputs = "exit:0"}} {
  %result = tf_executor.graph {
    %back, %token, %c0 = tf_executor.NextIteration.Source : tensor<*xi32> {T = i32}
    %in:2 = tf_executor.Enter %x frame "f" parallel_iterations 4 : (tensor<i32>) -> (tensor<*xi32>, !tf_executor.control)
    %value:3 = tf_executor.Merge %in#0, %back : tensor<*xi32> {N = 2 : i64} loc("value")
    %less, %c1 = tf_executor.island(%value#2) {
      %limit = "tf.Const"() {value = dense<100> : tensor<i32>} : () -> tensor<i32>
      %0 = "tf.Less"(%value#0, %limit) : (tensor<*xi32>, tensor<i32>) -> tensor<i1>
      tf_executor.yield %0 : tensor<i1>
    }
    %going:2 = tf_executor.LoopCond %less : tensor<i1>
    %no, %yes, %c2 = tf_executor.Switch %value#0, %going#0 : tensor<*xi32>
    %twice:2 = tf_executor.island wraps "tf.AddV2"(%yes, %yes) : (tensor<*xi32>, tensor<*xi32>) -> tensor<*xi32>
    %fired = tf_executor.ControlTrigger %c1
    tf_executor.NextIteration.Sink [%token] %twice#0, %fired : tensor<*xi32>
    %exit:2 = tf_executor.Exit %no : tensor<*xi32>
    tf_executor.fetch %exit#0 : tensor<*xi32>
  }
  return %result : tensor<*xi32>
}
