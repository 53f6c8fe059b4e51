"""NumPy kernels and shape rules, one module a family. docs/architecture.md says how to add one."""
