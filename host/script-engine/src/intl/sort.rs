//! Sorts as V8 does. A comparison such as `a > b ? 1 : -1` never says "equal", which leaves the order of ties to
//! the engine. V8 only ever asks whether a later item is less than an earlier one.
//!
//! Below 64 items every question is V8's, so any comparison gives its result. Above, V8's merges skip ahead.

use rquickjs::{Coerced, Function, Object, Result, Value};

const MAX_RUN: usize = 64;

/// Sorts the first `count` items of an array.
pub fn sort<'js>(array: Object<'js>, count: u32, compare: Function<'js>) -> Result<()> {
    let values: Vec<Value> = (0..count).map(|index| array.get(index)).collect::<Result<_>>()?;
    let mut items: Vec<&Value> = values.iter().collect();
    let less = |later: &Value<'js>, earlier: &Value<'js>| {
        compare.call((later, earlier)).map(|Coerced(order): Coerced<f64>| order < 0.0)
    };
    merge_sort(&mut items, &less)?;
    (0u32..).zip(items).try_for_each(|(index, item)| array.set(index, item))
}

fn merge_sort<T: Copy>(items: &mut [T], less: &impl Fn(T, T) -> Result<bool>) -> Result<()> {
    if items.len() < MAX_RUN {
        return insertion_sort(items, less);
    }
    let middle = items.len() / 2;
    merge_sort(&mut items[..middle], less)?;
    merge_sort(&mut items[middle..], less)?;
    if !less(items[middle], items[middle - 1])? {
        return Ok(());
    }
    let (mut to, mut right, lefts) = (0, middle, items[..middle].to_vec());
    for left in lefts {
        while right < items.len() && less(items[right], left)? {
            items[to] = items[right];
            (to, right) = (to + 1, right + 1);
        }
        items[to] = left;
        to += 1;
    }
    Ok(())
}

/// Keeps the run, rising or falling, that the items begin with, and inserts the others by bisection.
fn insertion_sort<T: Copy>(items: &mut [T], less: &impl Fn(T, T) -> Result<bool>) -> Result<()> {
    let [first, second, ..] = *items else { return Ok(()) };
    let (falling, mut run) = (less(second, first)?, 2);
    while run < items.len() && less(items[run], items[run - 1])? == falling {
        run += 1;
    }
    if falling {
        items[..run].reverse();
    }
    for next in run..items.len() {
        let (item, mut low, mut high) = (items[next], 0, next);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if less(item, items[middle])? { (low, middle) } else { (middle + 1, high) };
        }
        items.copy_within(low..next, low + 1);
        items[low] = item;
    }
    Ok(())
}
