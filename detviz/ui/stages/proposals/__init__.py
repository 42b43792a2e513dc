"""The Proposals stage."""
