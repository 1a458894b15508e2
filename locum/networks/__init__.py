"""Networks: their recorded descriptions, their modules, and the heads and adapters on them."""
