"""The controller's side of the worker processes: their queues, their deadlines and their results."""
