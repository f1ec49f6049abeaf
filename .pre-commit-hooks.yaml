- id: tracebind-check
  name: Check that generated wrappers match their specs
  description: Give the specs and the output folder as args, such as [ops.yaml, --out, src].
  entry: tracebind check
  language: python
  pass_filenames: false
  always_run: true
