from decimal import Decimal
from random import random

from rates import VAT
from wasmstep import Context, export


@export(output={"type": "object", "required": ["gross"]})
def price(ctx: Context) -> dict[str, object]:
    print("pricing")
    return {"gross": str(Decimal(ctx.input["net"]) * (1 + VAT[ctx.config["country"]])), "draw": random()}
