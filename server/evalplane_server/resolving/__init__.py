"""What apps ask: which version is live. An app's bootstrap can start a subject, or propose."""
