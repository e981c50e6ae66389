"""The best fit: values, errors, yields and its goodness."""
