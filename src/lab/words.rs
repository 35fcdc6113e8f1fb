//! Numbers as people read them.

/// 12345 as "12,345".
pub fn grouped(number: i64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// "1 instance", "3 instances".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as i64), if count == 1 { "" } else { "s" })
}
