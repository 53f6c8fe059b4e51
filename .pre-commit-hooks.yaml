- id: pbconv-check
  name: check TensorFlow graphs
  description: List the problems in GraphDef, MetaGraphDef and SavedModel files.
  entry: pbconv check
  language: python
  files: \.(pb|pbtxt)$
  exclude: (^|/)(fingerprint|keras_metadata)\.pb$
- id: pbconv-fmt
  name: format TensorFlow text graphs
  description: Lay out .pbtxt graphs as TensorFlow's printer does, and keep their comments.
  entry: pbconv fmt
  language: python
  files: \.pbtxt$
