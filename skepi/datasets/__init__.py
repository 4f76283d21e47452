"""Real public data, downloaded once from its authors' repositories. Needs the ``data`` extra."""

from skepi.datasets.public import (
    fetch_asthma,
    fetch_chicago,
    fetch_england_wales,
    fetch_korea,
    fetch_london,
)

__all__ = ["fetch_asthma", "fetch_chicago", "fetch_england_wales", "fetch_korea", "fetch_london"]
