from decimal import Decimal

VAT = {"de": Decimal("0.19"), "fr": Decimal("0.20")}
