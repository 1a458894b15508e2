"""A real deployment on Flower: certificates, hospitals' kits, the gateway and supervisors."""
