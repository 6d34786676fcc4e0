"""What the driver and hccn_tool say of each card's RoCE port and HCCS links. It only reads."""

SUITE = {"title": "Network ports and HCCS links", "order": 15, "default": True}
