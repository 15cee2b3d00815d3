package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/spillway/spillway/config"
	"github.com/spillway/spillway/internal/auth/password"
)

// maxPassword leaves a hello room for all else.
const maxPassword = 1024

func passwdCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "passwd",
		Short: "Hash a password for a server's configuration",
		Long: `Print the argon2id hash of a password, for the password key of a [[user]].

At a terminal it asks twice, without showing what is typed. Otherwise it reads
one line from standard input.`,
		Example: `  spillway passwd
  spillway passwd < password.txt`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 { // cobra's own message would repeat it
				return errors.New("passwd takes no arguments, since other users of this host could see them; it asks for the password")
			}
			text, err := newPassword(command)
			if err == nil && len(text) > maxPassword {
				err = fmt.Errorf("a password may have at most %d bytes", maxPassword)
			}
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), password.New(text))
			}
			return failure(err)
		},
	}
}

func newPassword(command *cobra.Command) (string, error) {
	keyboard, ok := terminal(command)
	if !ok {
		return readOrGiveUp(command, func() (string, error) { return config.ReadLine("stdin", command.InOrStdin()) })
	}
	first, err := prompt(command, keyboard, "New password: ")
	if err != nil {
		return "", err
	}
	second, err := prompt(command, keyboard, "Again: ")
	if err == nil && first != second {
		err = errors.New("the two passwords differ")
	}
	return first, err
}

// terminal returns the descriptor of standard input, if a person is typing there.
func terminal(command *cobra.Command) (descriptor int, ok bool) {
	file, ok := command.InOrStdin().(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// prompt asks for a password. It turns the terminal's echo back on even after Ctrl-C.
func prompt(command *cobra.Command, keyboard int, question string) (string, error) {
	state, err := term.GetState(keyboard)
	if err != nil {
		return "", err
	}
	command.PrintErr(question)
	answer, err := readOrGiveUp(command, func() (string, error) {
		typed, err := term.ReadPassword(keyboard)
		return string(typed), err
	})
	command.PrintErrln()
	if err == nil && answer == "" {
		err = errors.New("the password is empty")
	}
	return answer, errors.Join(err, term.Restore(keyboard, state))
}

func readOrGiveUp(command *cobra.Command, read func() (string, error)) (string, error) {
	var text string
	err := interruptible(command.Context(), func() (err error) {
		text, err = read()
		return err
	})
	if err != nil {
		return "", err
	}
	return text, nil
}
