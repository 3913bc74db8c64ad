//! Reads dates as V8 does: the standard's ISO form, and failing that the loose forms that Node accepts too.
//! The local time zone is UTC.

use std::iter::Peekable;
use std::str::Chars;

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// Later digits of a number are ignored.
const MAX_DIGITS: u32 = 9;
const MAX_TIME: i64 = 8_640_000_000_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Number {
        value: i64,
        digits: u32,
    },
    Symbol(char),
    Month(i64),
    /// The hours that AM or PM adds.
    Meridiem(i64),
    /// A zone's name, as its offset in hours.
    Zone(i64),
    T,
    Z,
    Word,
    Space,
    Other,
    End,
}

/// JavaScript's white space, without its line ends.
fn is_space(c: char) -> bool {
    c == '\u{feff}' || c.is_whitespace() && !matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn word(first: char, chars: &mut Peekable<Chars>) -> Token {
    let (mut start, mut length) = (String::new(), 0);
    for c in [first].into_iter().chain(std::iter::from_fn(|| chars.next_if(|&c| c >= 'A' && !is_space(c)))) {
        start.extend((length < 3).then_some(c.to_ascii_lowercase()));
        length += 1;
    }
    if let Some(month) = MONTHS.iter().position(|&name| name == start) {
        return Token::Month(month as i64 + 1);
    }
    match start.as_str() {
        _ if length > 3 => Token::Word,
        "am" => Token::Meridiem(0),
        "pm" => Token::Meridiem(12),
        "t" => Token::T,
        "z" => Token::Z,
        "ut" | "utc" | "gmt" => Token::Zone(0),
        "edt" => Token::Zone(-4),
        "est" | "cdt" => Token::Zone(-5),
        "cst" | "mdt" => Token::Zone(-6),
        "mst" | "pdt" => Token::Zone(-7),
        "pst" => Token::Zone(-8),
        _ => Token::Word,
    }
}

fn scan(chars: &mut Peekable<Chars>) -> Token {
    match chars.next().unwrap_or('\0') {
        '\0' => Token::End,
        first @ '0'..='9' => {
            let (mut value, mut digits) = (first as i64 - '0' as i64, 1);
            while let Some(digit) = chars.next_if(char::is_ascii_digit) {
                if value < 10_i64.pow(MAX_DIGITS - 1) {
                    value = value * 10 + (digit as i64 - '0' as i64);
                }
                digits += 1;
            }
            Token::Number { value, digits }
        }
        symbol @ (':' | '-' | '+' | '.' | ')') => Token::Symbol(symbol),
        '(' => {
            let mut depth = 1;
            while let Some(c) = chars.next_if(|&c| depth > 0 && c != '\0') {
                depth += i32::from(c == '(') - i32::from(c == ')');
            }
            Token::Other
        }
        c if is_space(c) || c == '\n' || c == '\r' => Token::Space,
        c if c >= 'A' => word(c, chars),
        _ => Token::Other,
    }
}

/// Up to `N` numbers.
struct Numbers<const N: usize> {
    values: [i64; N],
    count: usize,
}

impl<const N: usize> Numbers<N> {
    fn add(&mut self, value: i64) -> Option<()> {
        *self.values.get_mut(self.count)? = value;
        self.count += 1;
        Some(())
    }
}

struct Parser<'a> {
    chars: Peekable<Chars<'a>>,
    next: Token,
    is_iso: bool,
    /// Year, month and day, in the order of the text.
    date: Numbers<3>,
    named_month: Option<i64>,
    /// From hours to milliseconds.
    time: Numbers<4>,
    meridiem: Option<i64>,
    zone_sign: i64,
    zone_hours: Option<i64>,
    zone_minutes: Option<i64>,
}

impl Parser<'_> {
    fn take(&mut self) -> Token {
        std::mem::replace(&mut self.next, scan(&mut self.chars))
    }

    fn skip(&mut self, symbol: char) -> bool {
        (self.next == Token::Symbol(symbol)).then(|| self.take()).is_some()
    }

    fn sign(&mut self) -> Option<i64> {
        if self.skip('-') { Some(-1) } else { self.skip('+').then_some(1) }
    }

    /// Takes a number of exactly this many digits, if it is within the range.
    fn fixed(&mut self, width: u32, range: std::ops::RangeInclusive<i64>) -> Option<i64> {
        let Token::Number { value, digits } = self.next else { return None };
        (digits == width && range.contains(&value)).then(|| self.take()).map(|_| value)
    }

    fn milliseconds(&mut self) -> Option<i64> {
        let Token::Number { value, digits } = self.take() else { return None };
        Some(value * 1000 / 10_i64.pow(digits.min(MAX_DIGITS)))
    }

    fn set_zone(&mut self, sign: i64, hours: i64, minutes: Option<i64>) {
        (self.zone_sign, self.zone_hours, self.zone_minutes) = (sign, Some(hours), minutes);
    }

    /// Reads as much as fits `YYYY-MM-DD`, and gives nothing where that is followed by something else.
    fn iso_date(&mut self) -> Option<()> {
        let year = match self.sign() {
            Some(sign) => Some(sign * self.fixed(6, 0..=999_999)?).filter(|&year| (sign, year) != (-1, 0))?,
            None => self.fixed(4, 0..=9999)?,
        };
        self.date.add(year)?;
        for last in [12, 31] {
            if !self.skip('-') {
                break;
            }
            let number = self.fixed(2, 1..=last)?;
            self.date.add(number)?;
        }
        matches!(self.next, Token::T | Token::End).then_some(())
    }

    fn iso_time(&mut self) -> Option<()> {
        let hour = self.fixed(2, 0..=24)?;
        self.skip(':').then_some(())?;
        self.time.values = [hour, self.fixed(2, 0..=59)?, 0, 0];
        if self.skip(':') {
            self.time.values[2] = self.fixed(2, 0..=59)?;
            if self.skip('.') {
                (hour < 24 || matches!(self.next, Token::Number { value: 0, .. })).then_some(())?;
                self.time.values[3] = self.milliseconds()?;
            }
        }
        if let Some(sign) = self.sign() {
            let (hours, minutes) = match self.fixed(4, 0..=2359) {
                Some(both) => (both / 100, both % 100),
                None => (self.fixed(2, 0..=23).filter(|_| self.skip(':'))?, self.fixed(2, 0..=59)?),
            };
            (minutes < 60).then(|| self.set_zone(sign, hours, Some(minutes)))?;
        } else if self.next == Token::Z {
            self.take();
        }
        (self.next == Token::End).then_some(())
    }

    fn loose_number(&mut self, number: i64) -> Option<()> {
        let continues_time = matches!((self.time.count, number), (1 | 2, ..60) | (3, ..1000));
        if self.skip(':') {
            self.time.add(number)?;
            if self.skip(':') {
                return (self.time.count == 1).then(|| self.time.add(0))?;
            }
            self.skip('.');
        } else if self.skip('.') && continues_time {
            let milliseconds = self.milliseconds()?;
            self.time.add(number)?;
            self.time.add(milliseconds);
            self.time.count = 4;
        } else if self.zone_hours.is_some() && self.zone_minutes.is_none() && number < 60 {
            self.zone_minutes = Some(number);
        } else if continues_time {
            self.time.add(number)?;
            self.time.count = 4;
            matches!(self.next, Token::End | Token::Space | Token::Z | Token::Symbol('+' | '-')).then_some(())?;
        } else {
            self.date.add(number)?;
            self.skip('-');
        }
        Some(())
    }

    fn loose_offset(&mut self, sign: i64) -> Option<()> {
        let (number, digits) = match self.next {
            Token::Number { value, digits } => (value, digits),
            _ => (0, 0),
        };
        if digits > 0 {
            self.take();
        }
        match digits {
            _ if self.next == Token::Symbol(':') => self.set_zone(sign, number, None),
            1 | 2 => self.set_zone(sign, number, Some(0)),
            3 | 4 => self.set_zone(sign, number / 100, Some(number % 100)),
            _ => return None,
        }
        Some(())
    }

    /// Reads the rest in any order. Unknown words are allowed only before the first number.
    fn loose(&mut self) -> Option<()> {
        let mut seen_number = self.date.count > 0;
        loop {
            let has_time = self.time.count > 0;
            let is_utc = (self.zone_hours, self.zone_minutes) == (Some(0), Some(0));
            match self.take() {
                Token::End => return Some(()),
                Token::Number { value, .. } => {
                    seen_number = true;
                    self.loose_number(value)?;
                }
                Token::Meridiem(hours) if has_time => self.meridiem = Some(hours),
                Token::Month(month) => {
                    self.named_month = Some(month);
                    self.skip('-');
                }
                Token::Z if seen_number => self.set_zone(1, 0, Some(0)),
                Token::Zone(hours) if seen_number => self.set_zone(hours.signum(), hours.abs(), Some(0)),
                Token::Meridiem(_) | Token::Zone(_) | Token::T | Token::Z | Token::Word => {
                    (!seen_number && !matches!(self.next, Token::Number { .. })).then_some(())?;
                }
                Token::Symbol('+') if has_time || is_utc => self.loose_offset(1)?,
                Token::Symbol('-') if has_time || is_utc => self.loose_offset(-1)?,
                Token::Symbol('+' | '-' | ')') if seen_number => return None,
                Token::Symbol(_) | Token::Space | Token::Other => {}
            }
        }
    }

    /// Days since 1970. A day past the end of its month counts on into the next.
    fn days(&self) -> Option<i64> {
        let [first, second, third] = self.date.values;
        let (year, month, day) = match (self.named_month, !self.is_iso && (1..=31).contains(&first)) {
            (None, false) => (first, second, third),
            (None, true) => (third, first, second),
            (Some(month), false) => (first, month, second),
            (Some(month), true) => (second, month, first),
        };
        let year = match year {
            0..50 if !self.is_iso => year + 2000,
            50..100 if !self.is_iso => year + 1900,
            _ => year,
        };
        (self.date.count > 0 && (1..=12).contains(&month) && (1..=31).contains(&day)).then_some(())?;
        // Years that begin in March have their leap day last.
        let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        Some(year * 365 + leap_days + (153 * month + 2) / 5 + day - 719_469)
    }

    fn finish(&self) -> Option<i64> {
        let [mut hour, minute, second, millisecond] = self.time.values;
        if let Some(added) = self.meridiem {
            hour = (hour <= 12).then_some(hour % 12 + added)?;
        }
        let in_day = hour < 24 && minute < 60 && second < 60 && millisecond < 1000;
        (in_day || [hour, minute, second, millisecond] == [24, 0, 0, 0]).then_some(())?;
        let offset = self.zone_hours.unwrap_or(0) * 3600 + self.zone_minutes.unwrap_or(0) * 60;
        let offset = i32::try_from(offset as u32).ok()?;
        let seconds = ((self.days()? * 24 + hour) * 60 + minute) * 60 + second - self.zone_sign * i64::from(offset);
        seconds.checked_mul(1000)?.checked_add(millisecond).filter(|time| (-MAX_TIME..=MAX_TIME).contains(time))
    }
}

/// Milliseconds since 1970.
pub fn parse(text: &str) -> Option<i64> {
    let mut chars = text.chars().peekable();
    let mut parser = Parser {
        next: scan(&mut chars),
        chars,
        is_iso: false,
        date: Numbers { values: [1; 3], count: 0 },
        named_month: None,
        time: Numbers { values: [0; 4], count: 0 },
        meridiem: None,
        zone_sign: 0,
        zone_hours: None,
        zone_minutes: None,
    };
    parser.is_iso = parser.iso_date().is_some();
    if !parser.is_iso {
        parser.loose()?;
    } else if parser.take() == Token::T {
        parser.iso_time()?;
    }
    parser.finish()
}
