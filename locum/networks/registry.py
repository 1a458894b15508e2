"""From a network's name and arguments to the network."""

from locum.networks.architecture import Architecture
from locum.networks.network import Network
from locum.scenario.document import Document
from locum.scenario.registry import Registry
from locum.scenario.schema import Scenario
from locum.scenario.training import NetworkChoice, Plan, UNetSettings
from locum.support.errors import UserError

NETWORKS = Registry(Architecture, "network")


def build_network(plan: Plan) -> Network:
    """Builds the plan's network, with fresh weights."""
    return NETWORKS.make(plan.network).network(plan)


def chosen_architecture(scenario: Scenario) -> Architecture:
    """The scenario's network, before the planner has fitted it to the data."""
    in_plan = scenario.plan.model_dump(include=set(UNetSettings.model_fields), exclude_none=True)
    return NETWORKS.make(scenario.network.model_copy(update=in_plan))


def checked_choice(scenario: Scenario, document: Document) -> NetworkChoice:
    """Checks the scenario's network, and returns it with its arguments typed."""
    choice = scenario.network
    given = NETWORKS.make(choice, document).model_dump(mode="json", exclude_unset=True)
    for key in UNetSettings.model_fields:
        if getattr(scenario.plan, key) is None:
            continue
        place = document.place(("plan", key))
        if choice.name != NetworkChoice().name:
            raise UserError(
                f"{place}: plan.{key} shapes only Locum's U-Net. Remove it, and give "
                f"{choice.name} its own arguments under 'network'."
            )
        if key in given:
            raise UserError(f"{place}: '{key}' is under both 'plan' and 'network'. Remove one.")
    return choice.model_copy(update=given)
