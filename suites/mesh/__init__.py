"""Process groups and collectives, on a rank for each device."""
