const rows = (count) => Array.from({ length: count }, (_, id) => ({ id, rank: (id * 7) % 5 }));
const ids = (compare) => [7, 200].map((count) => rows(count).sort(compare).map((row) => row.id).join());

export default () => ({
  stable: ids((a, b) => a.rank - b.rank),
  neverEqual: [ids((a, b) => (a.rank > b.rank ? 1 : -1)), ids((a, b) => (a.rank < b.rank ? -1 : 1))],
  neverGreater: ids((a, b) => (a.rank < b.rank ? -1 : 0)),
  boolean: [3, 1, 2].sort((a, b) => a > b),
  constant: [ids(() => -1), ids(() => 1)],
  oneSided: rows(9).toSorted((row) => (row.rank > 2 ? -1 : 1)).map((row) => row.id),
  holes: Object.entries(Object.assign([3, undefined], { 3: 1 }).sort((a, b) => a - b)),
  proxy: new Proxy([2, 1], {}).sort((a, b) => a - b),
});
