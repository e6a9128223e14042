"""The trusted core. Every exact bound that prespec reports comes out of this package.

It does integer arithmetic on a problem that was built from the spec and the data, and believes nothing in a
certificate. It imports no solver and none of the code that looks for proofs. docs/certificate.md describes it.
"""
