"""NumPy kernels and shape rules, a module for each family. CONTRIBUTING.md says how to add one."""
