#compdef mmid
_mmid_completion() {
  eval $(env _TYPER_COMPLETE_ARGS="${words[1,$CURRENT]}" _MMID_COMPLETE=complete_zsh mmid)
}
compdef _mmid_completion mmid
