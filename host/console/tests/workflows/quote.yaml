id: quote
description: Price an order by the tenant's own rules
steps:
  - { id: price, plugin: price }
