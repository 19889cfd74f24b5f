"""Rules to begin with for a coding agent. Once added, they are ordinary rules of that agent.

Each covers every tool and reads `command`, so that one rule serves any client's shell tools.
"""

from textwrap import dedent

from agents_app.definition.rules import Rule


def _ask(reason: str, when: str) -> Rule:
    """Build a rule unchecked, since a check would load the CEL engine at every start-up."""
    return Rule.model_construct(tool="*", when=dedent(when).strip(), then="ask", reason=reason)


_CREDENTIALS = (
    r"(^|[/=@])(\.env(\.(local|dev|development|staging|prod|production))?|\.netrc|\.npmrc|\.pypirc"
    r"|\.pgpass|\.git-credentials|\.credentials\.json|\.ssh(/|/\*|/id_[^.]*)?|\.aws(/|/credentials)?"
    r"|\.kube/config|\.docker/config\.json|\.codex/auth\.json|gh/hosts\.yml|etc/shadow"
    r"|\.config/gcloud/.*|\.gnupg/.*)$"
)

STARTER_RULES = (
    _ask(
        "A recursive delete cannot be undone.",
        """
        commands(command).exists(c,
          c[0] == 'rm' && c.exists(w, !w.contains('/') && w.matches('^(-[a-zA-Z]*[rR]|--r)'))
          || c[0] == 'find' && c.exists(w, written(w) in ['-delete', 'rm'])
          || c[0] == 'rsync' && c.exists(w, written(w).startsWith('--del'))
          || c[0] == 'rimraf')
        """,
    ),
    _ask(
        "A force push, or deleting a remote branch, can destroy other people's work.",
        """
        commands(command).exists(c, c[0] == 'git' && c.size() > 1 && c[1] == 'push'
          && c.exists(w, w.matches('^(-[a-z]*[fd]|--(force|delete|mirror|prune)|[+:].)')))
        """,
    ),
    _ask(
        "This rewrites Git history, or discards work that was not committed.",
        """
        commands(command).exists(c, c[0] == 'git' && c.size() > 1 && (
          c[1] in ['filter-branch', 'filter-repo']
          || c[1] == 'rebase' && !c.exists(w, w in ['--continue', '--abort'])
          || c[1] == 'commit' && c.exists(w, written(w) == '--amend')
          || c[1] == 'reset' && '--hard' in c
          || c[1] == 'clean' && !c.exists(w, w.matches('^(-[a-zA-Z]*n|--dry-run)'))
          || c[1] == 'checkout' && c.exists(w, written(w) in ['.', '--', '-f', '--force'])
          || c[1] == 'restore' && (!('--staged' in c) || '--worktree' in c)
          || c[1] == 'branch' && c.exists(w, written(w) in ['-D', '-f', '--force'])
          || c[1] in ['stash', 'reflog'] && c.exists(w, written(w) in ['drop', 'clear', 'expire'])))
        """,
    ),
    _ask(
        "This runs a download that nobody has read.",
        """
        commands(command).exists(c, c[0] in ['curl', 'wget'])
        && commands(command).exists(c, c[0] in ['sh', 'bash', 'zsh', 'dash', 'eval', 'source']
          && command.matches(r'[|]\\s*(sudo\\s[^|]*)?\\S*sh\\b|(<\\(|\\$\\(|`)\\s*(curl|wget)')
          || c[0].matches('^(python[0-9.]*|node|perl|ruby|php)$') && (c.size() == 1 || c[1] == '-')
          && !command.contains('<<'))
        """,
    ),
    _ask(
        "This drops or deletes data in a database.",
        r"""
        commands(command).exists(c, c[0] in ['dropdb', 'dropuser']
          || c[0] in ['psql', 'mysql', 'mariadb', 'mysqladmin', 'sqlite3', 'duckdb', 'mongosh', 'redis-cli']
          && command.matches(r'(?i)\b(drop\s+\w|truncate\s|delete\s+from\s|flush(all|db)\b|(drop|dropDatabase|deleteMany)\()'))
        """,
    ),
    _ask(
        "This destroys or changes infrastructure.",
        """
        commands(command).exists(c,
          c[0] in ['terraform', 'tofu', 'terragrunt', 'pulumi', 'cdk']
            && c.exists(w, w in ['destroy', 'apply', 'up', 'deploy'])
          || c[0] in ['aws', 'gcloud', 'gsutil', 'az', 'kubectl', 'helm', 'gh', 'fly', 'heroku']
            && (c.size() > 1 && c[1] == 'delete' || c.exists(w,
              written(w).matches('^((delete|terminate)(-[a-z-]+)?|(apps:)?destroy|uninstall|drain|rm|rb|--delete|DELETE)$')))
          || c[0] == 'docker' && c.exists(w, written(w) in ['system', 'volume'])
            && c.exists(w, w in ['prune', 'rm']))
        """,
    ),
    _ask(
        "This reads credentials, which the model's provider would then see.",
        f"""
        (commands(command).filter(c, c[0] in ['cat', 'head', 'tail', 'less', 'more', 'grep', 'rg', 'sed',
          'awk', 'nl', 'jq', 'base64', 'xxd', 'strings', 'scp', 'tar', 'zip', 'curl'])
         + (tool in ['Read', 'Grep'] ? [['file_path', 'path'].filter(k, k in args).map(k, args[k])] : [])
        ).exists(c, c.exists(w, written(w).matches(
          r'{_CREDENTIALS}')))
        """,
    ),
    Rule(
        tool="exec",
        when="'input' in args && args.input.matches('exec_command|shell|write_stdin')",
        then="ask",
        reason="This reaches the shell from JavaScript, where no rule can read the command.",
    ),
)
"""Their reasons identify them, so that adding the set again skips one that was edited."""
