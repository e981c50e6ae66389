"""The linear algebra that the model, the fit engines and inference share."""
