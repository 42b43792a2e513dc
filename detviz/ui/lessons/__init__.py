"""The panel that tells a lesson, its own figures, and the glossary on hover."""
