"""From a method's name and settings to the method."""

from locum.methods.base import Method
from locum.scenario.document import Document
from locum.scenario.registry import Registry
from locum.scenario.schema import MethodChoice

METHODS = Registry(Method, "method")
make_method = METHODS.make


def with_defaults(choice: MethodChoice, document: Document) -> MethodChoice:
    """Returns the choice with every setting typed and spelt out, as the ledger needs it."""
    return MethodChoice(name=choice.name, **make_method(choice, document).model_dump(mode="json"))
