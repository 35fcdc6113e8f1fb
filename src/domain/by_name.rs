//! Finding a strategy or a scenario, also as people type it: `Row_Lock` is `row-lock`.

/// The error lists the choices.
pub fn find<'a, T>(
    kind: &str,
    all: &[&'a T],
    name_of: fn(&T) -> &'static str,
    typed: &str,
) -> Result<&'a T, String> {
    let wanted = typed.trim().to_ascii_lowercase().replace(['_', ' '], "-");
    all.iter().copied().find(|one| name_of(one) == wanted).ok_or_else(|| {
        let names: Vec<&str> = all.iter().map(|one| name_of(one)).collect();
        format!("there is no {kind} {typed:?}; choose from {}", names.join(", "))
    })
}
