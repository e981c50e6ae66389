"""Samples evaluated in stacks, so that the Python calls do not grow with samples or channels.

    rate or density at a point = sum over the channel's samples of A e(point; z)

The amplitude A holds all that scales a whole sample. e is its shape times its polynomials, and z
are the shape's arguments and the polynomials' coefficients. A and z are the sample's `inputs`.

1. `inputs` evaluates every input of the model as one program.
2. `stacks` evaluates e for all samples of one form at once, with derivatives by z alone.
3. `blocks` lays channels of about one size side by side. Each input has a slot in its channel, and
   sums over the points give derivatives by slots: a few numbers for each channel.
4. `chain` takes those to the parameters.

`bins` does this for binned channels, and `model.unbinned.terms` for events.
"""
