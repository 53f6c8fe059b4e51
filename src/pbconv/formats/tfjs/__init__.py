"""TensorFlow.js graph models: a GraphDef in JSON, with its constants in files of their own."""
