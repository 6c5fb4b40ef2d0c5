"""The user's environment, pointed at the fake server and rid of real keys."""

from collections.abc import Mapping

from benchlib.wires import WIRES

# Values hold {origin} and {key}. An empty one means that the variable is unset.
PROVIDERS = {name: value for wire in WIRES.values() for name, value in wire.variables.items()}
# Gateways and providers that have no wire of their own name their keys like this too.
KEY_SUFFIX = "_API_KEY"


def overrides(environment: Mapping[str, str]) -> dict[str, str]:
    keys = {name: "{key}" for name in environment if name.upper().endswith(KEY_SUFFIX)}
    proxies = {name: "" for name in environment if name.upper().endswith("_PROXY")}
    return keys | proxies | PROVIDERS | {"NO_PROXY": "*"}
