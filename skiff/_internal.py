"""The extension's private names, for the package's own modules. _internal.pyi lists them."""

from skiff import _core

globals().update({name: value for name, value in vars(_core).items() if not name.startswith("_")})
