fn main() -> std::process::ExitCode {
    dsh_bench::cli::main()
}
