- id: pbconv-check
  name: check TensorFlow graphs
  description: List the problems in GraphDef, MetaGraphDef and SavedModel files.
  entry: pbconv check
  language: python
  files: \.(pb|pbtxt)$
  exclude: (^|/)(fingerprint|keras_metadata)\.pb$
