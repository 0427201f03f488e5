fn main() -> std::process::ExitCode {
    lnk::main()
}
