
# 3. In static_resources.
clusters:
{clusters}
