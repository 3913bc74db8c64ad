const read = (...texts) => Object.fromEntries(texts.map((text) => [text, new Date(text)]));

class Deadline extends Date {}

export default () => ({
  iso: read(
    "2024",
    "2024-03",
    "2024-03-04T15:05",
    "2024-03-04t15:05:00.123456z",
    "2024-03-04T24:00:00+0530",
    "+275760-09-13T00:00:00Z",
  ),
  notIso: read(
    "2024-03-04T15",
    "2024-03-04T15:05:00+05",
    "2024-03-04T24:00:01Z",
    "2024-13-01",
    "+275760-09-13T00:00:00.001Z",
  ),
  databases: read(
    "2024-03-04 15:05:00-05:00",
    "2024-03-04 15:05:00.5-0500",
    "2024-03-04 15:05:00.123456+00",
    "0000-00-00 00:00:00",
  ),
  mail: read(
    "Mon, 04 Mar 2024 15:05:00 +0100",
    "Monday, 04-Mar-24 15:05:00 GMT",
    "Mon Mar  4 15:05:00 2024",
    "4 Mar 2024 3:05 pm EST",
  ),
  people: read(
    "3/4/2024, 3:05:00 PM",
    "3/4/2024, 12:05\u202fAM",
    "March 4, 2024",
    "2024/3/4",
    "4.3.2024",
    "3/4/99",
    "Sept 2024",
    "2024-02-30",
  ),
  invalid: read("March 4th, 2024", "13/4/2024", "20240304", "1709564700", "15:05", "", "soon", "3/4/2024 13:00 PM"),
  surprising: read("1", "Item 12", "March 4"),
  parse: [Date.parse("2024-03-04 15:05:00-05"), Date.parse(new Date(1e12)), `${Date.parse()}`],
  arguments: [
    new Date(new Date(5)),
    new Date(new String("2024-03-04 1:00-01")),
    new Date({ valueOf: () => 7 }),
    new Date(null),
    new Date(2024, 2, 4),
  ],
  subclass: [new Deadline("2024-03-04 15:05-05"), new Deadline(0) instanceof Deadline, Deadline.parse("2024")],
  identity: [new Date(0).constructor === Date, Date.name, Date.length, typeof Date(), Object.keys(Date)],
  texts: [0, -1e14, NaN]
    .map((time) => new Date(time))
    .map((it) => [`${it}`, it.toTimeString(), it.toDateString(), it.toUTCString()]),
});
