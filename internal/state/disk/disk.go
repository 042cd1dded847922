// Package disk writes files that must survive a crash.
package disk

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Write replaces a file whole or not at all, and returns once that is on the disk. Only the user can read it.
func Write(path string, data []byte) error { return Stream(path, all(data)) }

// Stream is Write for what does not fit in memory.
func Stream(path string, write func(io.Writer) error) error { return put(path, write, os.Rename) }

// Create is Write for a file that must not exist yet. If it does, the error is fs.ErrExist.
func Create(path string, data []byte) error { return put(path, all(data), os.Link) }

func all(data []byte) func(io.Writer) error {
	return func(file io.Writer) error {
		_, err := file.Write(data)
		return err
	}
}

// put fills a file under another name, and then has it take its own.
func put(path string, write func(io.Writer) error, name func(from, to string) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".writing-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := name(file.Name(), path); err != nil {
		return err
	}
	return Sync(dir)
}

// Sync returns once a folder's names are on the disk.
func Sync(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
