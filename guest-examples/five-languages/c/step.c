#include "sdk/wasmstep.h"

enum { VOUCHER_PERCENT = 10, LARGEST_VOUCHER_CENTS = 2500 };

const ws_json ws_describe = WS_JSON({
  "description": "Prices the refund, with a voucher on top for an urgent ticket",
  "input": {
    "type": "object",
    "required": ["amountCents", "urgent"],
    "properties": {"amountCents": {"type": "integer"}, "urgent": {"type": "boolean"}}
  },
  "output": {
    "type": "object",
    "required": ["refundCents", "voucherCents"],
    "properties": {"refundCents": {"type": "integer"}, "voucherCents": {"type": "integer"}}
  }
});

ws_json ws_execute(ws_json input) {
  int64_t amount;
  if (!ws_to_int(ws_get(input, "amountCents"), &amount)) return ws_fail_permanently("the amount is too large");
  int64_t voucher = ws_is_true(ws_get(input, "urgent")) ? amount / 100 * VOUCHER_PERCENT : 0;
  if (voucher > LARGEST_VOUCHER_CENTS) voucher = LARGEST_VOUCHER_CENTS;
  return ws_object("refundCents", ws_int(amount), "voucherCents", ws_int(voucher));
}
