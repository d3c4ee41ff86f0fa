"""What the estimators share: input checks, the kernel resolver, prediction and the saved form."""
