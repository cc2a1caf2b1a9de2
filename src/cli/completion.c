/* Tab completion for bash, which zsh can load too. */
#include "cli/command.h"

#include <stdio.h>
#include <string.h>

static void print_values(const struct qv_option_row *row)
{
    bool engine = strcmp(row->name, "engine") == 0;
    if (row->kind == QV_OPTION_FLAG)
        return;
    printf("    --%s) words='", row->name);
    for (const char *c = row->argument; row->kind == QV_OPTION_CHOICE && *c; c++)
        putchar(*c == '|' ? ' ' : *c);
    for (size_t k = 0; engine && k < qv_engine_count(); k++)
        printf("%s %s", k ? "" : "auto", qv_engine_at(k)->name);
    puts("' ;;");
}

static void print_options(const struct qv_command *command, const char *pattern)
{
    printf("            %s) words='--help", pattern);
    for (size_t k = 0; k < qv_option_count(); k++) {
        struct qv_option_row row = qv_option_row(k);
        if (qv_command_offers(command, &row))
            printf(" --%s", row.name);
    }
    puts("' ;;");
}

void qv_completion_print(const struct qv_command *commands, size_t count)
{
    puts("# Where no word fits, the shell offers files.\n"
         "_qverify() {\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} words=\n"
         "    case ${COMP_WORDS[COMP_CWORD - 1]} in");
    for (size_t k = 0; k < qv_option_count(); k++) {
        struct qv_option_row row = qv_option_row(k);
        print_values(&row);
    }
    puts("    *)\n"
         "        if [[ $word == -* ]]; then\n"
         "            case ${COMP_WORDS[1]} in");
    for (size_t k = 1; k < count; k++)
        print_options(&commands[k], commands[k].name);
    print_options(commands, "*");
    printf("            esac\n"
           "        elif ((COMP_CWORD == 1)); then\n"
           "            words='");
    for (size_t k = 0; k < count; k++)
        printf("%s%s", k ? " " : "", commands[k].name);
    puts("'\n"
         "        fi\n"
         "        ;;\n"
         "    esac\n"
         "    # shellcheck disable=SC2207\n"
         "    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n"
         "}\n"
         "complete -o default -F _qverify qverify");
}
