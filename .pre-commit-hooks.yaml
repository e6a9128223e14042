- id: prespec-check
  name: prespec check
  description: Report every fault in a spec. Reads no data.
  entry: prespec check
  language: python
  files: \.prespec$

- id: prespec-fmt
  name: prespec fmt
  description: Put a spec in the one layout, without changing its plan.
  entry: prespec fmt
  language: python
  files: \.prespec$
