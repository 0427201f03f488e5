fn main() -> std::process::ExitCode {
    lnk_hermes::main()
}
