"""How Bobbin behaves with many partitions, several cores and much time."""
