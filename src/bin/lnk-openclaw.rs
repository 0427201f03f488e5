fn main() -> std::process::ExitCode {
    lnk_openclaw::main()
}
