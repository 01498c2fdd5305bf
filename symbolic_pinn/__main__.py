from symbolic_pinn.cli.main import main

main(prog_name="symbolic-pinn")
