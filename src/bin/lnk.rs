fn main() -> std::process::ExitCode {
    lnk_core::main()
}
