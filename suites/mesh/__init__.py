"""Process groups and collectives, on a rank for each device."""

SUITE = {"title": "Collectives and layouts", "order": 100, "default": True, "tables": {"layout": "tables:LayoutSizes"}}
