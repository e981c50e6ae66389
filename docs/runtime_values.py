"""Shows functions as `help()` does.

The source has only the names of defaults, and lacks the shared keywords that are added on import.
"""

import inspect

import griffe


class RuntimeValues(griffe.Extension):
    def on_function(self, *, func, **_):
        if not func.parent.is_module or func.docstring is None:
            return
        function = griffe.dynamic_import(func.path)
        # The theme prints no heading over "Other Parameters".
        func.docstring.value = inspect.getdoc(function).replace("Other Parameters", "Parameters")
        for name, parameter in inspect.signature(function).parameters.items():
            if name in func.parameters and parameter.default is not parameter.empty:
                func.parameters[name].default = repr(parameter.default)
