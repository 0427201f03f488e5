fn main() -> std::process::ExitCode {
    lnk_acp::main()
}
