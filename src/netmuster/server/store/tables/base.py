"""What every table of the core belongs to."""

from netmuster.extensions.server.tables import new_metadata

metadata = new_metadata()
