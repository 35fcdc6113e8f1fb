fn main() {
    // The migrations are embedded in the binary, and cargo does not notice a new file by itself.
    println!("cargo:rerun-if-changed=migrations");
}
